//! Entries: how they arrive, how they are found, and every change of their status.

mod again;
pub mod causes;
pub mod columns;
pub mod completion;
mod copy;
pub mod detail;
pub(crate) mod figures;
pub mod inbox;
mod intake;
pub mod json;
pub(crate) mod ledger;
pub mod masking;
pub mod overview;
pub mod partitions;
pub(crate) mod query;
mod read;
mod report;
pub mod retention;
pub mod rollups;
mod scan;
pub mod search;
pub(crate) mod store;
pub mod survey;
pub mod traits;
pub(crate) mod watermark;

pub use intake::Intake;
pub use read::{each_report, read_request};
pub use report::{Failure, MAX_BODY, MAX_REPORTS, MAX_REQUEST, Report};

pub use crate::filter::Status;

id_type!(EntryId);
id_type!(CauseId);
id_type!(OperationId);

word_enum!(
    /// How an attempt ended.
    AttemptResult {
        Delivered = "delivered",
        Resent = "resent",
        Failed = "failed",
        Rejected = "rejected",
        /// Its worker's lease ran out first.
        Lapsed = "lapsed",
    }
);

impl AttemptResult {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Delivered | Self::Resent)
    }
}
