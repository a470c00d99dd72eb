"""A Celery application whose broker is the server at $SQS_ENDPOINT."""
import os
from urllib.parse import quote, urlsplit

from celery import Celery

key, secret = (quote(os.environ[name], safe="") for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
app = Celery("tasks", broker=f"sqs://{key}:{secret}@{urlsplit(os.environ['SQS_ENDPOINT']).netloc}")
app.conf.broker_transport_options = {"is_secure": False, "queue_name_prefix": "test-", "wait_time_seconds": 1, "polling_interval": 0.1}


@app.task(bind=True)
def square(self, n):
    if n == 3 and self.request.retries == 0:
        raise self.retry(countdown=1)
    return n * n
