"""The workflow. Its step is a plain `def`, so it runs in a thread and can use the ORM."""

import time

from django.db.models import F

import mendflow
from signups.models import Signup


@mendflow.step
def send_welcome(email: str) -> None:
    signup = Signup.objects.get(email=email)  # it is there, as the run begins only after the commit
    time.sleep(0.2)  # stands for the mail server
    Signup.objects.filter(id=signup.id).update(welcomes=F("welcomes") + 1)


@mendflow.workflow
async def welcome(email: str) -> None:
    await send_welcome(email)
