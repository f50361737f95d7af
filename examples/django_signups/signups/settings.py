import os

from psycopg.conninfo import conninfo_to_dict

_url = conninfo_to_dict(os.environ["MENDFLOW_STORE"])  # one database, so that a start can commit with a signup

DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": _url.pop("dbname"), "OPTIONS": _url}}
INSTALLED_APPS = ["signups"]
ROOT_URLCONF = "signups.urls"
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
