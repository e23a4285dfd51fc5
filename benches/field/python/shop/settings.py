import dj_database_url
import pymysql

pymysql.install_as_MySQLdb()

DATABASES = {"default": dj_database_url.config()}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
INSTALLED_APPS = ["shop"]
