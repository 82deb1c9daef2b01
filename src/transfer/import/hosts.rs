//! The other hosts that a file gives its domains.

use std::collections::BTreeMap;

use super::destination::{Destination, RowResult};
use super::report::{Reporter, RowReport};
use crate::client::ClientError::Refused;
use crate::link::fields::Patch;
use crate::wire::DomainInput;

/// For each domain, the hosts that it lacks, each with its line.
#[derive(Default)]
pub struct OtherHosts(BTreeMap<String, Vec<(u64, String)>>);

impl OtherHosts {
    pub fn add(&mut self, to: &Destination, line: u64, domain: &str, host: &str) {
        let domain = to.name_of(Some(domain));
        if to.name_of(Some(host)) != domain {
            self.0.entry(domain.into()).or_default().push((line, host.into()));
        }
    }

    /// Tells what will be added, and drops what cannot be.
    pub fn check(&mut self, to: &Destination, reporter: &mut dyn Reporter) {
        for (domain, hosts) in &mut self.0 {
            hosts.retain(|(line, host)| {
                let is_free = to.domain(to.name_of(Some(host))).is_none();
                let text = match (to.is_admin, is_free) {
                    (true, true) => format!("{host} becomes another host of {domain}"),
                    (true, false) => {
                        format!("{host} belongs to another domain, so it will not serve {domain}")
                    }
                    (false, _) => format!("only an admin can make {host} another host of {domain}"),
                };
                reporter.warn(Some(*line), &text);
                to.is_admin && is_free
            });
        }
    }

    pub fn write(&self, to: &Destination, reporter: &mut dyn Reporter) -> anyhow::Result<()> {
        for (domain, hosts) in self.0.iter().filter(|(_, hosts)| !hosts.is_empty()) {
            let known = to.domain(domain).into_iter().flat_map(|it| &it.other_hosts);
            let all = known.chain(hosts.iter().map(|(_, host)| host)).cloned().collect();
            match to.edit_domain(
                domain,
                &DomainInput { other_hosts: Patch::Set(all), ..DomainInput::default() },
            ) {
                Err(Refused { status: 400 | 409, detail, .. }) => {
                    reporter.row(RowReport::new(hosts[0].0, RowResult::Bad(detail)))?;
                }
                edited => edited?,
            }
        }
        Ok(())
    }
}
