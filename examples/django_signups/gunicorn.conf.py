wsgi_app = "signups.wsgi"
preload_app = True
workers = 2
threads = 8
graceful_timeout = 40  # longer than the engine's grace
