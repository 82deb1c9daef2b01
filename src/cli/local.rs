//! How commands find the data folder, and the server that runs on it, on this machine.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use crate::app::server_info::{ADMIN_KEY_FILE, DEFAULT_DATA, SERVER_INFO_FILE, ServerInfo};
use crate::app::setting_sources;

pub(super) const SERVICE_CONFIG: &str = "/etc/shorthop/shorthop.toml";

// The flags that name a local server. Flatten them into a command's own.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct FolderFlags {
    /// The local server's data folder [default: ./shorthop-data, or else the system service's]
    #[arg(long, value_name = "DIR", env = "SHORTHOP_DATA")]
    pub data: Option<PathBuf>,
    /// The local server's settings file, which names its data folder
    #[arg(long, value_name = "FILE", env = "SHORTHOP_CONFIG")]
    pub config: Option<PathBuf>,
}

impl FolderFlags {
    /// Returns the named folder, or else the default one if it exists, or else the system service's.
    pub fn folder(&self) -> anyhow::Result<PathBuf> {
        let (default, service) = (Path::new(DEFAULT_DATA), Path::new(SERVICE_CONFIG));
        let config = match (&self.data, &self.config) {
            (Some(data), _) => return Ok(data.clone()),
            (None, Some(config)) => config,
            (None, None) if !default.exists() && service.exists() => service,
            (None, None) => return Ok(default.to_owned()),
        };
        Ok(setting_sources::SettingsFile::read(config)?
            .data()
            .unwrap_or_else(|| default.to_owned()))
    }

    /// Returns the URL of the running server's API, such as `http://127.0.0.1:8080`.
    pub fn server(&self) -> anyhow::Result<String> {
        let folder = self.folder()?;
        let text = read(&folder.join(SERVER_INFO_FILE), || {
            format!(
                "no server is running on {}: start one with `shorthop serve`, or name one with \
                 --data, --config or --server",
                folder.display()
            )
        })?;
        let running: ServerInfo = serde_json::from_str(&text)
            .with_context(|| format!("{SERVER_INFO_FILE} in {} is damaged", folder.display()))?;
        Ok(running.api)
    }

    /// Returns the admin key that the server's first start wrote.
    pub fn key(&self) -> anyhow::Result<String> {
        let path = self.folder()?.join(ADMIN_KEY_FILE);
        let not_found_message = || format!("there is no {}: give a key with --key", path.display());
        Ok(read(&path, not_found_message)?.trim().to_owned())
    }
}

fn read(path: &Path, not_found_message: impl FnOnce() -> String) -> anyhow::Result<String> {
    std::fs::read_to_string(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => anyhow!(not_found_message()),
        ErrorKind::PermissionDenied => anyhow!(
            "cannot read {}: permission denied (use sudo, or give --server and --key)",
            path.display()
        ),
        _ => anyhow!("cannot read {}: {error}", path.display()),
    })
}
