"""Turns rows and journals into the views that people and programs see."""
