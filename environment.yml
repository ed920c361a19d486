# What `make` fetches when the machine lacks it. It takes only the packages that it needs.
name: restante
channels:
  - conda-forge
dependencies:
  # To build and run
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  - postgresql>=15
  # To test
  - minio-server
  - nodejs>=24
  - openjdk>=17
  - unzip
  - nginx
  - rabbitmq-server>=4
  - openssl>=3
  - bagit
  - mypy
  - ruff
  - shellcheck
  # To benchmark
  - librdkafka>=2.14
