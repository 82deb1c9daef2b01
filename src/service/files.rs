//! A domain's files: those under `.well-known`, `robots.txt` and `favicon.ico`.

use serde::de::IgnoredAny;

use super::{Action, Caller, Error, Lane, Shortener, Subject};
use crate::access::Allow;
use crate::limits::{CODE_MAX_BYTES, FILE_MAX_BYTES};
use crate::store::{Change, DomainFile, ErrorKind, FileType, Outcome, Refusal};
use crate::wire::{FileList, FileView};

const ICON: &str = "favicon.ico";
/// What a client sends when it is not told a type.
const UNTYPED: [&str; 3] = ["", "application/octet-stream", "application/x-www-form-urlencoded"];

impl Shortener {
    pub fn files(&self, caller: &Caller, name: &str) -> Result<FileList, Error> {
        caller.require(Allow::Auditors)?;
        let (domain, view) = (self.stored_domain(name)?.id, self.store.view());
        let files = view.catalog().files(domain).map(|(path, file)| show_file(path, file));
        Ok(FileList { files: files.collect() })
    }

    pub fn file(&self, caller: &Caller, name: &str, path: &str) -> Result<DomainFile, Error> {
        caller.require(Allow::Auditors)?;
        let (domain, view) = (self.stored_domain(name)?.id, self.store.view());
        view.catalog().file(domain, path).cloned().ok_or_else(no_file)
    }

    /// Stores a file whose sender gave it `media_type`. Returns it, and whether it is new.
    pub async fn put_file(
        &self,
        caller: &Caller,
        name: &str,
        path: &str,
        media_type: &str,
        body: &[u8],
    ) -> Result<(FileView, bool), Error> {
        caller.require(Allow::Admin)?;
        check_path(path)?;
        if body.len() > FILE_MAX_BYTES {
            let detail = format!("a file holds at most {FILE_MAX_BYTES} bytes");
            return Err(Error::new(ErrorKind::TooLarge, detail));
        }
        let file = DomainFile { file_type: file_type(path, media_type, body)?, body: body.into() };
        let shown = show_file(path, &file);
        Ok((shown, self.change_file(caller, name, path, Some(file)).await?))
    }

    pub async fn delete_file(&self, caller: &Caller, name: &str, path: &str) -> Result<(), Error> {
        caller.require(Allow::Admin)?;
        self.change_file(caller, name, path, None).await.map(drop)
    }

    /// Returns whether the file is new.
    async fn change_file(
        &self,
        caller: &Caller,
        name: &str,
        path: &str,
        file: Option<DomainFile>,
    ) -> Result<bool, Error> {
        self.enter(Lane::Change, caller).await?;
        let (domain, is_deletion) = (self.stored_domain(name)?, file.is_none());
        let put = Change::PutFile { domain: domain.id, path: path.into(), file };
        let action = match self.commit_one(caller, put)? {
            Outcome::Refused(Refusal::NotFound) => return Err(no_file()),
            Outcome::Refused(refusal) => return Err(refusal.into()),
            Outcome::File { created: true } => Action::Create,
            _ if is_deletion => Action::Delete,
            _ => Action::Edit,
        };
        self.emit(caller, action, Subject::File(&domain.host, path));
        Ok(action == Action::Create)
    }
}

fn no_file() -> Error {
    Error::not_found("the domain has no file at this path")
}

fn show_file(path: &str, file: &DomainFile) -> FileView {
    let content_type = file.file_type.content_type().into();
    FileView { path: path.into(), content_type, bytes: file.body.len() }
}

/// Only characters that no client escapes are allowed, so a path has one spelling.
fn check_path(path: &str) -> Result<(), Error> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    let is_segment = |it: &str| !matches!(it, "" | "." | "..") && it.bytes().all(is_plain);
    let cause = match path.strip_prefix(".well-known/") {
        None if [ICON, "robots.txt"].contains(&path) => return Ok(()),
        None => "must be robots.txt or favicon.ico, or lie under .well-known/",
        Some(rest) if rest.split('/').next() == Some("acme-challenge") => {
            "must not lie under .well-known/acme-challenge/"
        }
        Some(rest) if rest.split('/').all(is_segment) && path.len() <= CODE_MAX_BYTES => {
            return Ok(());
        }
        Some(_) => "can have up to 512 letters, digits and - . _ ~ between its slashes",
    };
    Err(Error::field("path", cause))
}

/// Returns the type that the sender gave or, if there was none, the one that the body has.
fn file_type(path: &str, media_type: &str, body: &[u8]) -> Result<FileType, Error> {
    let media_type = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let is_untyped = UNTYPED.contains(&media_type.as_str());
    let as_json = || match serde_json::from_slice::<IgnoredAny>(body) {
        Ok(_) => Ok(FileType::Json),
        Err(cause) => Err(Error::invalid(format!("the file is not valid JSON: {cause}"))),
    };
    // Phones ignore these unless they are JSON, and say nothing.
    let must_be_json = path.ends_with(".json") || path.ends_with("/apple-app-site-association");
    match (path == ICON, media_type.as_str()) {
        (true, "image/png") => Ok(FileType::Png),
        (true, "image/x-icon" | "image/vnd.microsoft.icon") => Ok(FileType::Ico),
        (true, _) if is_untyped && body.starts_with(b"\x89PNG") => Ok(FileType::Png),
        (true, _) if is_untyped && body.starts_with(b"\0\0\x01\0") => Ok(FileType::Ico),
        (true, _) => Err(Error::field("Content-Type", "the icon must be an ICO or PNG image")),
        (false, "application/json") => as_json(),
        (false, "text/plain") => Ok(FileType::Text),
        (false, _) if is_untyped && must_be_json => as_json(),
        (false, _) if is_untyped => {
            let is_structured = matches!(body.trim_ascii_start(), [b'{' | b'[', ..]);
            Ok(as_json().ok().filter(|_| is_structured).unwrap_or(FileType::Text))
        }
        (false, _) => Err(Error::field("Content-Type", "must be application/json or text/plain")),
    }
}
