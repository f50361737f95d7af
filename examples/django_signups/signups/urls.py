from django.db import IntegrityError, connection, transaction
from django.http import JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from signups.flows import engine
from signups.models import Signup
from signups.welcome import welcome


@require_POST
def sign_up(request):
    email = request.POST["email"]
    try:
        with transaction.atomic():
            run = engine.start(welcome, email, connection=connection)
            Signup.objects.create(email=email)
    except IntegrityError:  # the start is rolled back too
        return JsonResponse({"error": "This address has signed up already"}, status=409)
    return JsonResponse({"run": run.id}, status=201)


urlpatterns = [path("signups", sign_up)]
