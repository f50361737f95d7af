from django.db import models


class Signup(models.Model):
    email = models.EmailField(unique=True)
    welcomes = models.IntegerField(default=0)
