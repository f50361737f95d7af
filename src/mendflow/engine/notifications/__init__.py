"""Notifies people and other projects. A message is stored in the transaction of its cause, and sent later."""
