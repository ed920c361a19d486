//! A `ca_file` setting: certificate authorities to trust besides the system's.

use std::path::{Path, PathBuf};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub struct CaFile(PathBuf);

impl CaFile {
    /// The file's PEM text. A relative path is taken from `base`.
    pub(crate) fn read(&self, base: &Path) -> Result<String> {
        let refuse = |why: &dyn std::fmt::Display| Error::Invalid(format!("the ca_file {}: {why}", self.0.display()));
        let pem = std::fs::read_to_string(base.join(&self.0)).map_err(|error| refuse(&error))?;
        let pem = pem.trim_start_matches('\u{FEFF}');
        // Checked here, because the S3 client panics on a bad certificate.
        let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        match RootCertStore::empty().add_parsable_certificates(certificates.unwrap_or_default()) {
            (1.., 0) => Ok(pem.into()),
            _ => Err(refuse(&"it must hold one or more certificates in PEM")),
        }
    }
}
