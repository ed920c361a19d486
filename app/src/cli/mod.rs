//! The command line.

mod accounts;
mod database;
mod import;
pub mod listen;
mod logging;
pub mod serve;
mod sources;

use std::{
    fs::File,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, anyhow, bail};
use clap::{Args, CommandFactory, Parser, Subcommand};
pub use database::Database;
use listen::Listen;
use restante_engine::{Engine, Finding, actor::Actor, config::Config, exports};

use crate::{demo, ui::words, web};

const VERSION: &str = if cfg!(islands) {
    env!("CARGO_PKG_VERSION")
} else {
    concat!(env!("CARGO_PKG_VERSION"), " (built without islands: pages work by links and forms alone)")
};

const USUAL_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7380);

/// Dead letters and export packages on PostgreSQL, with a web dashboard.
#[derive(Parser)]
#[command(name = "restante", version = VERSION)]
pub struct Cli {
    #[command(flatten)]
    options: Options,
    /// How the log on standard error is written
    #[arg(long, global = true, value_name = "FORMAT", env = "RESTANTE_LOG_FORMAT", default_value = "text")]
    log_format: logging::Format,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args, Clone)]
pub struct Options {
    /// The configuration file [default: restante.toml, if it exists]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where packages, working files and the private PostgreSQL are kept
    #[arg(long, global = true, value_name = "DIR", default_value_os_t = default_data_dir())]
    pub data_dir: PathBuf,
    /// A PostgreSQL database. Without one, Restante runs its own under the data directory
    #[arg(long, global = true, value_name = "URL", env = "DATABASE_URL", hide_env_values = true)]
    pub database_url: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the dashboard and the API, and run the scheduler
    Serve {
        #[command(flatten)]
        listen: Listen,
        /// Do just one of the two. With `duties`, only /healthz, /readyz and /metrics are served
        #[arg(long, value_name = "PART")]
        only: Option<serve::Part>,
    },
    /// Serve a sample shop, with a consumer that really fails. Its data is kept apart, in DIR/demo
    Demo(Listen),
    /// Try the configuration against the real databases, stores and destinations
    Check,
    /// Bring the schema up to date. `serve` does this too
    Migrate,
    /// Manage the people who log in
    #[command(subcommand)]
    User(accounts::UserCommand),
    /// Manage API tokens
    #[command(subcommand)]
    Token(accounts::TokenCommand),
    /// Stop or resume the sending of retries
    #[command(subcommand)]
    Source(sources::SourceCommand),
    /// Report the entries in a file of NDJSON or a JSON array
    Import { file: PathBuf },
    /// Print the SQL that installs restante.dead_letter in a consumer's own database, for a `postgres` bridge
    InboxSql,
    /// Check a package against its manifest, offline
    Verify { package: PathBuf },
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// List every route that the server has
    #[command(hide = true)]
    Routes,
    #[command(hide = true)]
    WatchDatabase,
}

fn default_data_dir() -> PathBuf {
    // Root's home is closed to the user that the private PostgreSQL runs as.
    let own = dirs::data_local_dir().filter(|_| !restante_engine::db::is_root());
    own.unwrap_or_else(|| "/var/lib".into()).join("restante")
}

impl Options {
    pub fn load_config(&self) -> Result<Config> {
        let usual = Some(PathBuf::from("restante.toml")).filter(|path| path.exists());
        Ok(self.config.clone().or(usual).map(|path| Config::load(&path)).transpose()?.unwrap_or_default())
    }
}

pub fn actor() -> Actor {
    Actor::system("(command line)")
}

fn open(path: &PathBuf) -> Result<File> {
    if path.is_dir() {
        bail!("{} is a directory, not a file", path.display());
    }
    File::open(path).map_err(|error| anyhow!("{}: {error}", path.display()))
}

impl Cli {
    pub async fn run(self) -> ExitCode {
        let format = self.log_format;
        logging::start(format, matches!(self.command, Command::Serve { .. }));
        match (self.dispatch().await, format) {
            (Ok(()), _) => return ExitCode::SUCCESS,
            (Err(error), logging::Format::Text) => eprintln!("error: {error}"),
            (Err(error), logging::Format::Json) => tracing::error!(%error, "stopped"),
        }
        ExitCode::FAILURE
    }

    async fn dispatch(self) -> Result<()> {
        let options = self.options;
        match self.command {
            Command::Serve { listen, only } => serve::serve(options, listen, only).await,
            Command::Demo(listen) => demo::run(options, listen).await,
            Command::Check => check(&options).await,
            Command::Migrate => Database::open(&options).await.map(|_| println!("The schema is up to date.")),
            Command::User(command) => command.run(&options).await,
            Command::Token(command) => command.run(&options).await,
            Command::Source(command) => command.run(&options).await,
            Command::Import { file } => import::import(&options, &file).await,
            Command::Verify { package } => {
                let exports::Verified { files, bytes, sha256 } = exports::verify(open(&package)?)?;
                println!(
                    "The package is whole: {}, {}.\nSHA-256 {sha256}",
                    words::count(files, "file"),
                    words::bytes(bytes)
                );
                Ok(())
            }
            Command::InboxSql => {
                print!("{}", restante_engine::bridges::inbox_sql());
                Ok(())
            }
            Command::Completions { shell } => {
                clap_complete::generate(shell, &mut Self::command(), "restante", &mut std::io::stdout());
                Ok(())
            }
            Command::Routes => {
                web::routes().list().iter().for_each(|route| println!("{route}"));
                Ok(())
            }
            Command::WatchDatabase => database::watch(&options.data_dir),
        }
    }
}

async fn check(options: &Options) -> Result<()> {
    let config = options.load_config()?;
    listen::load(&config).await?;
    let database = Database::connect(options).await?;
    if database.db.is_up_to_date().await? {
        println!("ok       Restante's database");
    } else {
        println!("ok       Restante's database, which `serve` or `migrate` will bring up to date");
    }
    let mut failures = 0;
    for Finding { what, outcome } in Engine::new(database.db.clone(), config, &options.data_dir).await?.check().await {
        match outcome {
            Ok(warnings) if warnings.is_empty() => println!("ok       {what}"),
            Ok(warnings) => warnings.iter().for_each(|warning| println!("warning  {what}: {warning}")),
            Err(error) => {
                println!("FAILED   {what}: {error}");
                failures += 1;
            }
        }
    }
    if failures > 0 {
        bail!("{} failed", words::count(failures, "check"));
    }
    Ok(())
}
