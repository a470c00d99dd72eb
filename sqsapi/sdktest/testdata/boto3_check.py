"""Drives the server at $SQS_ENDPOINT with boto3, whose keys come from the environment."""
import hashlib
import json
import os
import struct
import time
import urllib.request

import boto3

endpoint = os.environ["SQS_ENDPOINT"]
sqs = boto3.client("sqs", endpoint_url=endpoint)
resource = boto3.resource("sqs", endpoint_url=endpoint)


def raises(error, call, **params):
    try:
        call(**params)
    except error:
        return
    raise AssertionError(f"no {error.__name__}")


def sized(data):
    return struct.pack(">I", len(data)) + data


raises(sqs.exceptions.QueueDoesNotExist, sqs.get_queue_url, QueueName="Jobs")
dead = resource.create_queue(QueueName="Jobs-dead")
policy = json.dumps({"deadLetterTargetArn": dead.attributes["QueueArn"], "maxReceiveCount": 1})
jobs = resource.create_queue(QueueName="Jobs", Attributes={"RedrivePolicy": policy}, tags={"team": "mail"})
raises(sqs.exceptions.QueueNameExists, sqs.create_queue, QueueName="Jobs", Attributes={"DelaySeconds": "1"})
assert sqs.list_queue_tags(QueueUrl=jobs.url)["Tags"] == {"team": "mail"}
assert [q.url for q in dead.dead_letter_source_queues.all()] == [jobs.url]
pages = sqs.get_paginator("list_queues").paginate(PaginationConfig={"PageSize": 1})
assert [page["QueueUrls"] for page in pages] == [[jobs.url], [dead.url]]

attributes = {
    "b": {"DataType": "Binary.gif", "BinaryValue": b"\x00\xff"},
    "a": {"DataType": "Number", "StringValue": "7"},
}
digest = hashlib.md5(
    sized(b"a") + sized(b"Number") + b"\x01" + sized(b"7") + sized(b"b") + sized(b"Binary.gif") + b"\x02" + sized(b"\x00\xff")
).hexdigest()
body = "<é>\r\n" * 1000
sent = jobs.send_message(MessageBody=body, MessageAttributes=attributes)
assert sent["MD5OfMessageAttributes"] == digest
assert len(jobs.receive_messages(VisibilityTimeout=0)) == 1
assert "Messages" not in sqs.receive_message(QueueUrl=jobs.url)
[letter] = dead.receive_messages(MessageAttributeNames=["All"])
assert (letter.message_id, letter.body, letter.message_attributes) == (sent["MessageId"], body, attributes)
letter.delete()

largest = "<" * (1 << 20)
jobs.send_message(MessageBody=largest)
assert jobs.receive_messages()[0].body == largest

began = time.monotonic()
assert dead.receive_messages(WaitTimeSeconds=1) == [] and time.monotonic() - began >= 1

presigned = sqs.generate_presigned_url("send_message", {"QueueUrl": dead.url, "MessageBody": "by URL"}, HttpMethod="GET")
assert presigned.startswith(endpoint)
urllib.request.urlopen(presigned).close()
assert dead.receive_messages()[0].body == "by URL"
print("all passed")
