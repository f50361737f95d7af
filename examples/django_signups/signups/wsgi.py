import os

from django.core.wsgi import get_wsgi_application

from signups.flows import engine

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "signups.settings")
application = get_wsgi_application()
engine.open()  # so that each worker carries on stored work before its first request
