//! Which role and owner a person gets.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

use super::Identity;
use crate::access::{Role, parse_role, role_name};
use crate::link::check_owner;

const ANY_GROUP: &str = "*";

/// One `--oidc-role`.
#[derive(Clone, Debug, PartialEq)]
pub struct RoleRule {
    group: String,
    role: Role,
    owner: Option<String>,
}

impl FromStr for RoleRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A group from a directory may be named `cn=staff`.
        let parts = text.rsplit_once('=').filter(|(group, _)| !group.trim().is_empty());
        let (group, grant) =
            parts.ok_or("give GROUP=ROLE or GROUP=ROLE:OWNER, such as staff=writer")?;
        let (role, owner) =
            grant.split_once(':').map_or((grant, None), |it| (it.0, Some(it.1.trim())));
        owner.map(check_owner).transpose().map_err(|cause| format!("the owner {cause}"))?;
        let role = parse_role(role.trim()).map_err(|cause| format!("the role {cause}"))?;
        Ok(Self { group: group.trim().into(), role, owner: owner.map(String::from) })
    }
}

impl fmt::Display for RoleRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.group, role_name(self.role))?;
        self.owner.iter().try_for_each(|owner| write!(f, ":{owner}"))
    }
}

/// Returns the role and owner that the first matching rule gives.
pub fn grant_for(rules: &[RoleRule], identity: &Identity) -> Option<(Role, String)> {
    let matches =
        |rule: &&RoleRule| rule.group == ANY_GROUP || identity.groups.contains(&rule.group);
    let RoleRule { role, owner, .. } = rules.iter().find(matches)?;
    Some((*role, owner.clone().unwrap_or_else(|| own_name(&identity.sub))))
}

/// A `sub` may be too long for an owner's name, and cutting it would let two people share links.
fn own_name(sub: &str) -> String {
    let name = format!("oidc:{sub}");
    match check_owner(&name) {
        Ok(()) => name,
        Err(_) => format!("oidc#{}", hex::encode(Sha256::digest(sub))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_counts_and_without_one_there_is_no_entry() {
        let rules = ["cn=it,o=x=admin", "shop=writer:team:shop", "staff=reader"]
            .map(|it| it.parse().unwrap());
        let grant = |sub: &str, groups: &[&str]| {
            let groups = groups.iter().map(|&it| it.into()).collect();
            grant_for(&rules, &Identity { sub: sub.into(), name: String::new(), groups })
        };
        assert_eq!(grant("a", &["staff", "shop"]), Some((Role::Writer, "team:shop".into())));
        assert_eq!(grant("a", &["cn=it,o=x"]), Some((Role::Admin, "oidc:a".into())));
        assert_eq!(grant("a", &["Staff", "*"]), None);
        let [one, other] =
            ["1", "2"].map(|end| grant(&("x".repeat(200) + end), &["staff"]).unwrap().1);
        assert!(one != other && check_owner(&one).is_ok());
        for mistake in ["staff", "=admin", "staff=root", "staff=writer:"] {
            assert!(mistake.parse::<RoleRule>().is_err(), "{mistake}");
        }
    }
}
