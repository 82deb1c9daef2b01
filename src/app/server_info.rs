//! The files through which commands on this machine find a running server.

use std::io;
use std::net::SocketAddr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::sys::atomic_file;

pub const DEFAULT_DATA: &str = "./shorthop-data";
pub const ADMIN_KEY_FILE: &str = "admin.key";
pub const SERVER_INFO_FILE: &str = "server.json";

/// What a server leaves in `server.json` in its data folder, from when it is ready until it stops.
#[derive(Debug, Deserialize, Serialize)]
pub struct ServerInfo {
    pub pid: u32,
    /// The URL at which commands on this machine reach the API.
    pub api: String,
    pub base_url: String,
    pub listen: Vec<SocketAddr>,
    pub tls_listen: Vec<SocketAddr>,
    pub admin_listen: Vec<SocketAddr>,
}

impl ServerInfo {
    pub(super) fn write_to(&self, folder: &Path) -> io::Result<()> {
        atomic_file::replace(&folder.join(SERVER_INFO_FILE), |file| {
            Ok(serde_json::to_writer(file, self)?)
        })
    }

    pub(super) fn remove_from(folder: &Path) {
        let _ = std::fs::remove_file(folder.join(SERVER_INFO_FILE));
    }
}
