// The S3 server, with a bucket of files to export and a bucket of packages.

import { randomBytes } from "node:crypto";
import { CreateBucketCommand, DeleteObjectCommand, GetObjectCommand, ListObjectsV2Command } from "@aws-sdk/client-s3";
import { getSignedUrl } from "@aws-sdk/s3-request-presigner";
import { Child, freePort, scratch } from "./processes.ts";
import { type Access, connectS3, FILES, PACKAGES } from "./s3.ts";

export class Minio {
  readonly access: Access;
  readonly client;

  private constructor(access: Access) {
    this.access = access;
    this.client = connectS3(access);
  }

  static async start(): Promise<Minio> {
    const [directory, port] = [scratch("minio"), await freePort()];
    const access = { endpoint: `http://127.0.0.1:${port}`, key: "bench", secret: randomBytes(16).toString("hex") };
    const env = { MINIO_ROOT_USER: access.key, MINIO_ROOT_PASSWORD: access.secret };
    const args = ["server", "--quiet", "--address", `127.0.0.1:${port}`, "--certs-dir", "certs", "data"];
    const child = new Child("minio", args, {
      cwd: directory,
      env: { ...env, MINIO_BROWSER: "off", MINIO_UPDATE: "off" },
    });
    await child.ready(async () => (await fetch(`${access.endpoint}/minio/health/cluster`)).ok);
    const minio = new Minio(access);
    for (const Bucket of [FILES, PACKAGES]) await minio.client.send(new CreateBucketCommand({ Bucket }));
    return minio;
  }

  async packages(): Promise<string[]> {
    const { Contents = [] } = await this.client.send(new ListObjectsV2Command({ Bucket: PACKAGES }));
    return Contents.map(({ Key }) => Key as string);
  }

  link(Key: string): Promise<string> {
    return getSignedUrl(this.client, new GetObjectCommand({ Bucket: PACKAGES, Key }), { expiresIn: 86_400 });
  }

  async remove(Bucket: string, keys: string[]) {
    for (const Key of keys) await this.client.send(new DeleteObjectCommand({ Bucket, Key }));
  }
}
