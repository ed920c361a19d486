//! The engine of Restante: every rule and every query, with no web framework.
//!
//! A module uses only those declared in earlier groups.

#[macro_use]
mod types;
mod ca_file;
mod error;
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

pub mod health;
pub mod metrics;
mod reading;
pub mod scheduler;

pub use ca_file::CaFile;
pub use engine::{Engine, Finding};
pub use error::{Error, Result};
pub use types::{Listing, Paging, Secret, Span, Time};
