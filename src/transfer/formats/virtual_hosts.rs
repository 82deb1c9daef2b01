//! Turns the names of nginx's servers, or of Apache's virtual hosts, into domains.

use std::collections::HashSet;

use crate::transfer::ReadError;
use crate::transfer::error::quoted;
use crate::transfer::raw_row::RowHandler;

pub struct VirtualHost<'a> {
    pub line: u64,
    pub is_tls: bool,
    pub has_redirects: bool,
    pub names: Vec<&'a str>,
}

/// Calls `read` with the position and the domain of each virtual host that redirects. A domain has one list for HTTP and
/// HTTPS, so a name goes to the first host that serves it with TLS, or else to the first.
pub fn for_each(
    hosts: &[VirtualHost<'_>],
    handler: &mut dyn RowHandler,
    mut read: impl FnMut(usize, Option<&str>, &mut dyn RowHandler) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut order = Vec::from_iter(hosts.iter().enumerate());
    order.sort_by_key(|(_, host)| !host.is_tls);
    let mut taken = HashSet::new();
    for (position, VirtualHost { line, names, is_tls, has_redirects }) in order {
        if !has_redirects {
            taken.extend(expand(names).filter(|_| *is_tls));
            continue;
        }
        let (names, unkept): (Vec<_>, Vec<_>) = expand(names).partition(|name| is_plain(name));
        for name in &unkept {
            handler.bad(*line, format!("the name {} cannot be a domain's", quoted(name)))?;
        }
        // One without a name stands for the default domain.
        let names = if names.is_empty() && unkept.is_empty() { vec![String::new()] } else { names };
        let mut free = Vec::from_iter(names.into_iter().filter(|name| taken.insert(name.clone())));
        free.sort_by_key(|name| name.starts_with('*'));
        match free.split_first() {
            None => handler.warn(Some(*line), "this server is left out, as another has its names"),
            Some((first, _)) if first.starts_with('*') => {
                handler.bad(*line, "a domain needs a name besides its wildcards".into())?;
            }
            Some((domain, others)) => {
                others.iter().try_for_each(|host| handler.host(*line, domain, host))?;
                read(position, Some(domain.as_str()).filter(|name| !name.is_empty()), handler)?;
            }
        }
    }
    Ok(())
}

/// Leaves out the names that stand for any host. nginx's `.example.com` is two names.
fn expand(names: &[&str]) -> impl Iterator<Item = String> {
    let real = names.iter().filter(|name| !matches!(**name, "" | "_" | "*" | "localhost"));
    real.map(|name| name.to_lowercase()).flat_map(|name| match name.strip_prefix('.') {
        Some(parent) => vec![parent.into(), format!("*{name}")],
        None => vec![name],
    })
}

fn is_plain(name: &str) -> bool {
    !name.strip_prefix("*.").unwrap_or(name).contains(['*', '?', '~', '$'])
}
