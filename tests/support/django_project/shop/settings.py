import json
import os

SECRET_KEY = "only for tests"
TIME_ZONE = "Asia/Tokyo"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
INSTALLED_APPS = ["liteq.contrib.django", "shop"]
DATABASES = {"default": json.loads(os.environ["SHOP_DATABASE"])}
TASKS = {
    "default": {
        "BACKEND": "liteq.contrib.django.Backend",
        "QUEUES": ["default", "mail"],
        "OPTIONS": {
            "database": "default",
            "include": ["shop.accounts", "shop.approvals", "shop.payments"],
        },
    },
    "apart": {"BACKEND": "liteq.contrib.django.Backend", "OPTIONS": {"dsn": "apart.db"}},
}
