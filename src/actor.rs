//! Who is calling, and what their roles let them do.

use std::net::IpAddr;

use crate::{Error, Result, text};

id_type!(AccountId);

word_enum!(Role {
    Viewer = "viewer",
    Operator = "operator",
    Staff = "staff",
    Auditor = "auditor",
    Admin = "admin",
    Producer = "producer",
    Monitor = "monitor",
});

impl Role {
    /// If not, only a token can have it.
    pub fn is_for_people(self) -> bool {
        !matches!(self, Self::Producer | Self::Monitor)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    ReadEntries,
    Operate,
    Erase,
    Report,
    UseExports,
    Audit,
    Monitor,
    Administer,
}

impl Permission {
    pub fn is_held_by(self, role: Role) -> bool {
        role == Role::Admin || self.terms().0.contains(&role)
    }

    /// The roles besides `admin` that have the permission, and the words for it.
    fn terms(self) -> (&'static [Role], &'static str) {
        match self {
            Self::ReadEntries => (&[Role::Viewer, Role::Operator], "Reading entries"),
            Self::Operate => (&[Role::Operator], "Acting on entries"),
            Self::Erase => (&[], "Erasing entries"),
            Self::Report => (&[Role::Producer], "Reporting and claiming entries"),
            Self::UseExports => (&[Role::Staff, Role::Operator, Role::Auditor], "Using exports"),
            Self::Audit => (&[Role::Auditor], "Reading the audit trail"),
            Self::Monitor => (&[Role::Monitor, Role::Viewer, Role::Operator], "Reading metrics and alerts"),
            Self::Administer => (&[], "Administration"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Actor {
    /// Absent for the command line and the scheduler.
    pub account: Option<AccountId>,
    pub name: String,
    pub roles: Vec<Role>,
    /// The only sources that it may report to and claim from; all of them if empty.
    pub sources: Vec<String>,
    pub address: Option<IpAddr>,
}

impl Actor {
    /// Something that already holds the database's credentials, such as the command line.
    pub fn system(name: &str) -> Self {
        Self { account: None, name: name.into(), roles: vec![Role::Admin], sources: Vec::new(), address: None }
    }

    pub fn has_any(&self, roles: &[Role]) -> bool {
        self.roles.iter().any(|role| *role == Role::Admin || roles.contains(role))
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.has_any(permission.terms().0)
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        let (roles, what) = permission.terms();
        self.require_any(roles, what)
    }

    pub(crate) fn require_any(&self, roles: &[Role], what: &str) -> Result<()> {
        if self.has_any(roles) {
            return Ok(());
        }
        let roles: Vec<_> = roles.iter().chain([&Role::Admin]).map(|role| role.as_str()).collect();
        Err(Error::Forbidden(format!("{what} needs the role {}. An admin can give it to you.", roles.join(" or "))))
    }

    pub(crate) fn require_source(&self, source: &str) -> Result<()> {
        self.require(Permission::Report)?;
        if self.sources.is_empty() || self.sources.contains(&text::fold(source)) {
            return Ok(());
        }
        Err(Error::Forbidden(format!("this token is for {} only, not for `{source}`", self.sources.join(", "))))
    }
}
