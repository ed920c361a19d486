//! The engine of Restante: every rule and every query, with no web framework.
//!
//! A module uses only those declared in earlier groups.

mod error;

#[macro_use]
mod types;

mod ca_file;
pub mod text;

pub mod actor;
pub mod db;
pub mod filter;
pub mod storage;

pub mod audit;
pub mod destinations;
pub mod duties;

pub mod accounts;
pub mod sources;

pub mod entries;

pub mod bridges;
pub mod retry;

pub mod exports;
pub mod operations;

pub mod alerts;

pub mod config;

mod engine;

mod check;
pub mod health;
mod reading;
pub mod scheduler;

pub mod metrics;

pub use ca_file::CaFile;
pub use check::Finding;
pub use engine::Engine;
pub use error::{Error, Result};
pub use types::{Listing, Paging, Secret, Span, Time};
