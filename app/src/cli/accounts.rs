//! `restante user` and `restante token`.

use std::io::BufRead;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Subcommand};
use restante_engine::{
    Secret, Span,
    accounts::{
        self, AccountKind,
        tokens::{self, NewToken},
        users,
    },
    actor::Role,
};

use super::{Database, Options, actor};
use crate::{ui::words, web::site};

#[derive(Subcommand)]
pub enum UserCommand {
    /// Add a user
    Add {
        name: String,
        /// viewer, operator, staff, auditor or admin; repeat it for several
        #[arg(long = "role", required = true, value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<Role>,
        #[command(flatten)]
        password: Password,
    },
    /// Add a user, and print the one-time link by which they choose a password
    Invite {
        name: String,
        /// viewer, operator, staff, auditor or admin; repeat it for several
        #[arg(long = "role", required = true, value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<Role>,
    },
    /// Replace a user's roles
    Roles {
        name: String,
        /// viewer, operator, staff, auditor or admin; repeat it for several
        #[arg(long = "role", required = true, value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<Role>,
    },
    /// End a user's password and sessions, and print the one-time link by which they choose another
    Reset { name: String },
    /// List the users
    List,
    /// Set a user's password, which ends their sessions
    Passwd {
        name: String,
        #[command(flatten)]
        password: Password,
    },
    /// Close a user's account, with its sessions and download links
    Disable { name: String },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Create a token and print it; it is not shown again
    Create {
        name: String,
        /// producer, monitor, viewer, operator, staff, auditor or admin; repeat it for several
        #[arg(long = "role", required = true, value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<Role>,
        /// Limit a producer to this source; repeat it for several
        #[arg(long = "source", value_name = "NAME", value_delimiter = ',')]
        sources: Vec<String>,
        /// How long it lasts, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Span>,
    },
    /// List the tokens
    List,
    /// Revoke a token, with its download links
    Revoke { name: String },
}

#[derive(Args)]
pub struct Password {
    /// Read the password from the first line of standard input instead of asking
    #[arg(long)]
    password_stdin: bool,
}

impl Password {
    fn read(&self) -> Result<Secret> {
        if self.password_stdin {
            let line = std::io::stdin().lock().lines().next().transpose()?.unwrap_or_default();
            return Ok(line.trim_start_matches('\u{FEFF}').into());
        }
        let ask = |prompt| {
            rpassword::prompt_password(prompt)
                .map_err(|_| anyhow!("there is no terminal to ask on; use --password-stdin"))
        };
        let password = ask("Password: ")?;
        ensure!(password == ask("Once more: ")?, "the two passwords differ");
        Ok(password.into())
    }
}

impl UserCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let database = Database::open(options).await?;
        match self {
            Self::Add { name, roles, password } => {
                println!("Added {}.", users::add(&database.db, &actor(), &name, &roles, &password.read()?).await?.name);
            }
            Self::Invite { name, roles } => {
                locate_site(options)?;
                println!("{}", site::account_link(&users::invite(&database.db, &actor(), &name, &roles).await?));
            }
            Self::Reset { name } => {
                locate_site(options)?;
                println!("{}", site::account_link(&users::reset_password(&database.db, &actor(), &name).await?));
            }
            Self::Roles { name, roles } => drop(users::set_roles(&database.db, &actor(), &name, &roles).await?),
            Self::List => list(&database, AccountKind::User).await?,
            Self::Passwd { name, password } => {
                users::set_password(&database.db, &actor(), &name, &password.read()?).await?
            }
            Self::Disable { name } => accounts::disable(&database.db, &actor(), AccountKind::User, &name).await?,
        }
        Ok(())
    }
}

impl TokenCommand {
    pub async fn run(self, options: &Options) -> Result<()> {
        let database = Database::open(options).await?;
        match self {
            Self::Create { name, roles, sources, expires_in } => {
                let new = NewToken { name, roles, sources, expires_in };
                println!("{}", tokens::create(&database.db, &actor(), &new).await?.expose());
            }
            Self::List => list(&database, AccountKind::Token).await?,
            Self::Revoke { name } => accounts::disable(&database.db, &actor(), AccountKind::Token, &name).await?,
        }
        Ok(())
    }
}

async fn list(database: &Database, kind: AccountKind) -> Result<()> {
    println!("{:24} {:32} LAST USED", "NAME", "ROLES");
    for account in accounts::list(&database.db, &actor(), kind).await? {
        let used = account.last_used_at.map_or("never".into(), words::relative);
        let standing = words::standing(kind, &account).map(|word| format!(" ({word})"));
        let expiry = account.expires_at.map(|time| format!(" (expires {})", words::relative(time)));
        println!("{:24} {:32} {used}{}", account.name, words::roles(&account), standing.or(expiry).unwrap_or_default());
    }
    Ok(())
}

fn locate_site(options: &Options) -> Result<()> {
    let config = options.load_config()?;
    if config.public_url.is_none() {
        eprintln!("No public_url is configured here, so the link has the usual address. Change that part if need be.");
    }
    site::set(config.public_url, super::USUAL_ADDRESS, config.server.tls.is_some());
    Ok(())
}
