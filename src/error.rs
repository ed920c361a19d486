//! Everything that an engine call can fail with.

use std::error::Error as _;

use sea_orm::{DbErr, RuntimeErr};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input has the wrong shape or names something that cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Filter(#[from] FilterError),
    /// The input is past a stated limit.
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0} does not exist")]
    NotFound(String),
    /// The thing exists, but its state does not allow this.
    #[error("{0}")]
    Conflict(String),
    /// The thing existed, and has expired or was revoked.
    #[error("{0}")]
    Gone(String),
    /// There have been too many wrong passwords.
    #[error("{0}")]
    Throttled(String),
    /// A store, or a database other than Restante's own, failed.
    #[error("{0}")]
    Unavailable(String),
    #[error("the database failed: {}", describe_sql(.0))]
    Sql(#[from] sqlx::Error),
    #[error("the database failed: {0}")]
    Orm(#[from] DbErr),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Why a filter was refused.
#[derive(Clone, Debug, PartialEq, serde::Serialize, thiserror::Error)]
#[error("{message} at character {}{}", position + 1, suggestion.as_ref().map_or(String::new(), |fix| format!(". Did you mean `{fix}`?")))]
pub struct FilterError {
    pub message: String,
    /// How many characters come before the fault.
    pub position: usize,
    /// How many characters the suggestion would replace.
    pub length: usize,
    pub suggestion: Option<String>,
}

impl Error {
    /// PostgreSQL's five-character code for the error, if it gave one.
    pub(crate) fn sql_state(&self) -> Option<String> {
        let error: &sqlx::Error = match self {
            Self::Sql(error) => error,
            Self::Orm(DbErr::Exec(RuntimeErr::SqlxError(error)) | DbErr::Query(RuntimeErr::SqlxError(error))) => error,
            _ => return None,
        };
        error.as_database_error()?.code().map(String::from)
    }

    /// Whether a statement ran into its time limit.
    pub(crate) fn is_timeout(&self) -> bool {
        self.sql_state().is_some_and(|state| state == "57014")
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Io(error.into())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Io(error.into())
    }
}

/// The server's own words, without the line of its source code that the driver adds.
pub(crate) fn describe_sql(error: &sqlx::Error) -> String {
    match error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned()) {
        said if said.contains("server does not support TLS") => {
            format!("{said}; if the network is private, end the URL with `?sslmode=disable`")
        }
        said if said.contains("UnknownIssuer") => {
            format!("{said}; name the server's CA in the URL: `?sslrootcert=FILE`")
        }
        said => said,
    }
}

/// The innermost cause, which is the one that says what happened.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    std::iter::successors(error.source(), |&cause| cause.source())
        .last()
        .map_or_else(|| "no answer".into(), |cause| cause.to_string())
}
