//! The sample links in the forms that servers and scenarios need, made once and kept.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{Advice, fadvise};

use crate::bench::Bench;
use crate::fill::{HOST, fill};
use crate::sample::{self, Targets};

#[derive(Clone, Copy)]
pub struct Links {
    pub count: u64,
    pub target_bytes: usize,
}

impl Links {
    pub fn new(count: u64) -> Self {
        Self { count, target_bytes: sample::TARGET_BYTES }
    }

    /// What most scenarios use.
    pub fn million(bench: &Bench) -> Self {
        Self::new(bench.size(1_000_000))
    }

    /// A visit to the first link.
    pub fn visit(self) -> Vec<u8> {
        let mut targets = Targets::new(self.target_bytes);
        format!("GET /{} HTTP/1.1\r\nHost: {HOST}\r\n\r\n", targets.link(0).0).into()
    }

    /// A text file with `header`, then a line for each link.
    pub fn file(
        self,
        bench: &Bench,
        name: &str,
        header: &str,
        line: fn(&mut dyn Write, &str, &str) -> io::Result<()>,
    ) -> Result<PathBuf> {
        self.kept(bench, name, |path| {
            let (mut file, mut targets) =
                (BufWriter::new(File::create(path)?), Targets::new(self.target_bytes));
            file.write_all(header.as_bytes())?;
            for number in 0..self.count {
                let (code, target) = targets.link(number);
                line(&mut file, code, target)?;
            }
            Ok(file.into_inner()?.sync_all()?)
        })
    }

    pub fn nginx_map(self, bench: &Bench) -> Result<PathBuf> {
        self.file(bench, "nginx.map", "", |out, code, target| {
            writeln!(out, "/{code} \"{target}\";")
        })
    }

    /// Makes `folder` a data folder with these links and no clicks, whatever earlier runs did.
    pub fn copy_to(self, bench: &Bench, folder: &Path) -> Result<()> {
        copy_folder(&self.folder(bench)?, folder)
    }

    /// The data folder that is kept between runs.
    pub fn folder(self, bench: &Bench) -> Result<PathBuf> {
        self.kept(bench, "data", |path| fill(path, self.count, self.target_bytes))
    }

    /// Made under another name first, so that an interrupted run leaves nothing half done.
    pub fn kept(
        self,
        bench: &Bench,
        name: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let path = bench.work.join(format!("{}x{}-{name}", self.count, self.target_bytes));
        if !path.exists() {
            eprintln!("making {}", path.display());
            let scratch = bench.scratch()?;
            make(&scratch.path().join(name))?;
            fs::rename(scratch.path().join(name), &path)?;
        }
        Ok(path)
    }
}

/// Every file under `folder`.
pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { found.extend(files(&path)?) } else { found.push(path) }
    }
    Ok(found)
}

/// Takes a folder's files out of the page cache, as far as no process has them mapped.
pub fn evict(folder: &Path) -> Result<()> {
    for path in files(folder)? {
        let file = File::open(path)?;
        file.sync_data()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

/// Synced, so that writing it back does not disturb the measurement that follows.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for file in files(from)? {
        let copy = to.join(file.strip_prefix(from)?);
        fs::create_dir_all(copy.parent().unwrap_or(to))?;
        fs::copy(&file, &copy)?;
        File::open(&copy)?.sync_all()?;
    }
    Ok(())
}
