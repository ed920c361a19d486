//! Servers that a test runs beside Restante, on loopback: a PostgreSQL of its own and nginx, with their certificates.

use std::{
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::services::until;

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Writes `ca.pem`, and `server.pem` with `server.key`, into `dir`.
pub fn make_certificates(dir: &Path) {
    succeed(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/make-certificates")).arg(dir));
}

/// A PostgreSQL server with TLS. It stops when dropped.
pub struct Cluster {
    dir: TempDir,
    pub port: u16,
}

impl Cluster {
    fn empty() -> Self {
        let dir = TempDir::new_in("/tmp").unwrap();
        std::fs::set_permissions(&dir, PermissionsExt::from_mode(0o777)).unwrap();
        Self { dir, port: free_port() }
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        // PostgreSQL refuses to run as root.
        if self.dir.path().metadata().unwrap().uid() == 0 {
            command.uid(65534).gid(65534);
        }
        command.current_dir(&self.dir).env("LC_ALL", "C").args(["-ec", script]);
        command
    }

    pub fn new() -> Self {
        let cluster = Self::empty();
        make_certificates(cluster.dir.path());
        std::fs::set_permissions(cluster.dir.path().join("server.key"), PermissionsExt::from_mode(0o644)).unwrap();
        succeed(&mut cluster.command(
            "initdb -U tester -E UTF8 --locale C --no-sync -A scram-sha-256 --pwfile <(echo unguessed) data
             cp server.pem data/server.crt; install -m 600 server.key data/; echo 'ssl = on' >>data/postgresql.conf",
        ));
        cluster.start();
        cluster
    }

    /// A standby that streams from this one.
    pub fn replica(&self) -> Self {
        let replica = Self::empty();
        succeed(
            &mut replica
                .command(&format!("pg_basebackup -d {} -D data --write-recovery-conf -c fast --no-sync", self.url())),
        );
        replica.start();
        replica
    }

    pub fn start(&self) {
        succeed(
            &mut self.command(&format!("pg_ctl start -D data -l log -o \"-h 127.0.0.1 -p {} -k '' -F\"", self.port)),
        );
    }

    pub fn stop(&self) {
        drop(self.command("pg_ctl stop -D data -m immediate").output());
    }

    pub fn url(&self) -> String {
        format!("postgres://tester:unguessed@127.0.0.1:{}/postgres", self.port)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir.path().join("ca.pem")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Serves TLS with the certificates in its directory, and passes every request on. It stops when dropped.
pub struct Nginx {
    pub url: String,
    child: Child,
}

impl Nginx {
    pub async fn before(dir: &Path, upstream: &str) -> Self {
        let port = free_port();
        // As root, nginx would look for the group `nobody`, which Debian lacks.
        let config = format!(
            "user root; daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
                 access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
                 server {{
                     listen 127.0.0.1:{port} ssl; ssl_certificate server.pem; ssl_certificate_key server.key; client_max_body_size 0;
                     location / {{ proxy_pass {upstream}; proxy_set_header Host $http_host; }}
                 }}
             }}"
        );
        std::fs::write(dir.join("nginx.conf"), config).unwrap();
        let child = Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir).spawn().unwrap();
        let nginx = Self { url: format!("https://127.0.0.1:{port}"), child };
        until("nginx listens", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
