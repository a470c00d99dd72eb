// Drives the server at $SQS_ENDPOINT with sqs-consumer.
import assert from "node:assert/strict";
import { CreateQueueCommand, GetQueueUrlCommand, QueueDoesNotExist, SendMessageBatchCommand, SQSClient } from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

const sqs = new SQSClient({
  endpoint: process.env.SQS_ENDPOINT,
  region: "eu-west-1",
  credentials: { accessKeyId: process.env.AWS_ACCESS_KEY_ID, secretAccessKey: process.env.AWS_SECRET_ACCESS_KEY },
});
await assert.rejects(sqs.send(new GetQueueUrlCommand({ QueueName: "Orders.fifo" })), QueueDoesNotExist);
const Attributes = { FifoQueue: "true", ContentBasedDeduplication: "true" };
const { QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName: "Orders.fifo", Attributes }));
const Entries = ["a", "b", "b", "c 😀"].map((MessageBody, i) => ({ Id: `${i}`, MessageBody, MessageGroupId: "g" }));
assert.equal((await sqs.send(new SendMessageBatchCommand({ QueueUrl, Entries }))).Successful.length, 4);

const handled = [];
const consumer = Consumer.create({
  sqs,
  queueUrl: QueueUrl,
  batchSize: 10,
  waitTimeSeconds: 1,
  terminateVisibilityTimeout: true,
  messageSystemAttributeNames: ["ApproximateReceiveCount"],
  async handleMessage(message) {
    const attempt = `${message.Body} ${message.Attributes.ApproximateReceiveCount}`;
    handled.push(attempt);
    if (attempt === "b 1") throw new Error("the first attempt fails");
    return message;
  },
});
await new Promise((resolve, reject) => {
  consumer.on("error", reject).on("empty", resolve).start();
});
consumer.stop({ abort: true });
assert.deepEqual(handled, ["a 1", "b 1", "b 2", "c 😀 1"]);
console.log("all passed");
