//! The engine's tests, against a real PostgreSQL and a real S3 server. Run them with `make test`.

mod accounts;
mod alerts;
mod bridges;
mod causes;
mod config;
mod destinations;
mod downloads;
mod export_faults;
mod exports;
mod filter;
mod filter_laws;
mod inbox;
#[cfg(feature = "kafka")]
mod kafka;
mod model;
mod operations;
mod outages;
mod packages;
mod proxy;
mod rabbitmq;
mod receiver;
mod reports;
mod retention;
mod retries;
mod scheduler;
mod schedules;
mod services;
mod shop;
mod world;
