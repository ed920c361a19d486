// An S3 client for the benchmark's own server.

import { S3Client } from "@aws-sdk/client-s3";

export const FILES = "files";
export const PACKAGES = "packages";
export const REGION = "us-east-1";

export type Access = { endpoint: string; key: string; secret: string };

export function connectS3({ endpoint, key, secret }: Access): S3Client {
  return new S3Client({
    endpoint,
    region: REGION,
    forcePathStyle: true,
    credentials: { accessKeyId: key, secretAccessKey: secret },
    defaultsMode: "standard",
    // As Restante has them for a custom endpoint.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  });
}
