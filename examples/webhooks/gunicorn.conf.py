from liteq.contrib.gunicorn import install

workers = 2

install(globals(), "app:jobs")
