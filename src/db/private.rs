//! The PostgreSQL server that Restante runs under its data directory when it is given no database URL.
//!
//! Each process that uses the server holds a shared lock on one file. Whoever can take that lock alone is the
//! last, and stops the server.

use std::{
    fs::{self, File},
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use crate::{Error, Result, Secret};

/// PostgreSQL refuses to run as root, so root runs it as the first of these that exists. Other programs run as `nobody`
/// too, and could then read its files.
const STAND_INS: &[&str] = &["restante", "postgres", "nobody"];

/// The longest directory that leaves room for the socket's name in a socket address.
const LONGEST_SOCKET_DIR: usize = 85;

pub struct PrivateServer {
    cluster: Cluster,
    /// Held, shared, for as long as this process uses the server.
    users: File,
}

impl PrivateServer {
    /// Joins the server under `data_dir`, creating and starting it if need be.
    pub fn join(data_dir: &Path) -> Result<Self> {
        // As root, the server's own user has to be able to pass through.
        fs::DirBuilder::new().recursive(true).mode(if is_root() { 0o711 } else { 0o700 }).create(data_dir).map_err(
            |error| Error::Invalid(format!("cannot create the data directory {}: {error}", data_dir.display())),
        )?;
        let cluster = Cluster::under(data_dir)?;
        let users = cluster.lock_file("users")?;
        users.lock_shared()?;
        let starting = cluster.lock_file("start")?;
        starting.lock()?;
        if !cluster.data().join("PG_VERSION").exists() {
            cluster.create()?;
        }
        if !cluster.is_running()? {
            cluster.start()?;
        }
        Ok(Self { cluster, users })
    }

    /// The URL of one of the server's databases. Only the owner of the data directory can reach its socket.
    pub fn url(&self, database: &str) -> Result<Secret> {
        let pid_file = fs::read_to_string(self.cluster.data().join("postmaster.pid"))?;
        let socket_dir = pid_file.lines().nth(4).unwrap_or_default();
        let host: String = url::form_urlencoded::byte_serialize(socket_dir.as_bytes()).collect();
        Ok(format!("postgres://restante@localhost:5432/{database}?host={}", host.replace('+', "%20")).into())
    }

    /// Stops the server under `data_dir` if no process uses it.
    pub fn stop_if_unused(data_dir: &Path) -> Result<()> {
        Cluster::under(data_dir)?.stop_if_unused()
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        if let Err(error) = self.users.unlock().map_err(Error::from).and_then(|()| self.cluster.stop_if_unused()) {
            tracing::warn!(%error, "could not stop the private PostgreSQL");
        }
    }
}

struct Cluster {
    data_dir: PathBuf,
    binaries: PathBuf,
    /// Under root, the user and group that it runs as.
    owner: Option<(u32, u32)>,
}

impl Cluster {
    fn under(data_dir: &Path) -> Result<Self> {
        let data_dir = data_dir.canonicalize()?;
        let version = fs::read_to_string(data_dir.join("postgres/data/PG_VERSION")).ok();
        let made = fs::metadata(data_dir.join("postgres/data")).map(|data| (data.uid(), data.gid()));
        let owner = is_root().then(|| made.or_else(|_| stand_in())).transpose()?;
        Ok(Self { owner, binaries: find_binaries(version.and_then(|text| text.trim().parse().ok()))?, data_dir })
    }

    fn home(&self) -> PathBuf {
        self.data_dir.join("postgres")
    }

    fn data(&self) -> PathBuf {
        self.home().join("data")
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        Ok(File::options().create(true).append(true).open(self.data_dir.join(format!("postgres-{name}.lock")))?)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.binaries.join(program));
        // Its own process group, so that Ctrl-C reaches Restante first and the server stops in good order.
        command.current_dir("/").stdin(Stdio::null()).process_group(0).env_remove("PGPORT").env("LC_ALL", "C");
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    fn create(&self) -> Result<()> {
        self.private_dir(&self.home())?;
        if is_root() {
            let mode = fs::metadata(&self.data_dir)?.permissions().mode();
            fs::set_permissions(&self.data_dir, fs::Permissions::from_mode(mode | 0o001))?;
            if let Some(closed) = self.data_dir.ancestors().find(|dir| !others_may_enter(dir)) {
                return Err(Error::Invalid(format!(
                    "PostgreSQL refuses to run as root, and other users cannot enter {}. \
                     Allow that with `chmod o+x`, give a --data-dir elsewhere, or run as another user.",
                    closed.display()
                )));
            }
        }
        // Made under another name, so that an interrupted run leaves nothing that looks finished.
        let fresh = self.home().join("new");
        if fresh.exists() {
            fs::remove_dir_all(&fresh)?;
        }
        let mut initdb = self.command("initdb");
        initdb.args([
            "--username=restante",
            "--encoding=UTF8",
            "--locale=C",
            "--auth-local=trust",
            "--auth-host=reject",
        ]);
        succeed("initdb", initdb.arg(&fresh).output()?)?;
        let settings = "listen_addresses = ''\nunix_socket_permissions = 0700\nshared_buffers = 256MB\n\
                        max_wal_size = 4GB\nmax_locks_per_transaction = 512\nrandom_page_cost = 1.1\n\
                        log_error_verbosity = terse\nlog_min_error_statement = panic\nlog_checkpoints = off\n";
        fs::write(fresh.join("postgresql.conf"), settings)?;
        Ok(fs::rename(fresh, self.data())?)
    }

    fn start(&self) -> Result<()> {
        let mut socket_dir = self.home();
        let plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
        if !socket_dir.to_str().is_some_and(|dir| dir.len() <= LONGEST_SOCKET_DIR && dir.chars().all(plain)) {
            socket_dir = tempfile::Builder::new().prefix("restante-socket-").tempdir_in("/tmp")?.keep();
            self.private_dir(&socket_dir)?;
        }
        let log = self.home().join("log");
        let mut start = self.pg_ctl("start");
        start.arg("--timeout=600").arg("--log").arg(&log).arg("-o").arg(format!("-k {}", socket_dir.display()));
        succeed(&format!("starting PostgreSQL (see {})", log.display()), start.output()?)
    }

    /// Makes a directory that only the server's user can enter.
    fn private_dir(&self, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
        let (user, group) = self.owner.unzip();
        Ok(chown(dir, user, group)?)
    }

    fn pg_ctl(&self, verb: &str) -> Command {
        let mut command = self.command("pg_ctl");
        command.arg(verb).arg("--pgdata").arg(self.data());
        command
    }

    fn is_running(&self) -> Result<bool> {
        Ok(self.pg_ctl("status").output()?.status.success())
    }

    fn stop_if_unused(&self) -> Result<()> {
        let users = self.lock_file("users")?;
        if users.try_lock().is_ok() && self.is_running()? {
            succeed("stopping PostgreSQL", self.pg_ctl("stop").arg("--mode=fast").output()?)?;
        }
        Ok(())
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn others_may_enter(dir: &Path) -> bool {
    fs::metadata(dir).is_ok_and(|metadata| metadata.permissions().mode() & 0o001 != 0)
}

fn stand_in() -> Result<(u32, u32)> {
    let id = |which, user| {
        String::from_utf8(Command::new("id").args([which, user]).output().ok()?.stdout).ok()?.trim().parse().ok()
    };
    let found = STAND_INS.iter().find_map(|user| id("-u", user).zip(id("-g", user)));
    found.ok_or_else(|| Error::Invalid("PostgreSQL refuses to run as root; run Restante as another user".into()))
}

fn succeed(what: &str, output: Output) -> Result<()> {
    if output.status.success() {
        return Ok(());
    }
    Err(Error::Unavailable(format!("{what} failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
}

/// The directory of a server of the `wanted` major version, or else of the first that is 15 or later.
fn find_binaries(wanted: Option<u32>) -> Result<PathBuf> {
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let packaged = (15..30).rev().flat_map(|major| {
        ["/usr/lib/postgresql/", "/usr/pgsql-", "/opt/homebrew/opt/postgresql@", "/usr/local/opt/postgresql@"]
            .map(|prefix| PathBuf::from(format!("{prefix}{major}/bin")))
    });
    let major = |dir: &Path| {
        let output = Command::new(dir.join("initdb")).arg("--version").output().ok()?;
        let version = String::from_utf8(output.stdout).ok()?;
        version.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok())
    };
    let reachable = |dir: &PathBuf| !is_root() || dir.ancestors().all(others_may_enter);
    let fits = |dir: &PathBuf| major(dir).is_some_and(|major| wanted.map_or(major >= 15, |wanted| major == wanted));
    on_path.into_iter().chain(packaged).filter(reachable).find(fits).ok_or_else(|| {
        let version = wanted.map_or("15 or later".into(), |major| format!("{major}, which made this data directory"));
        Error::Unavailable(format!("install PostgreSQL {version}, or give a server's URL with --database-url"))
    })
}
