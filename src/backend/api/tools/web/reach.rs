//! Which hosts and addresses an agent may fetch from.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use crate::agent::{Grant, Rule, Tool};
use crate::support::text::wildcard_match;

/// From IANA's registries of addresses for special purposes. Of IPv6, only `2000::/3` is public at all.
const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 \
224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    None,
    /// If all its addresses are public ones.
    Public,
    /// A pattern names this very host.
    Anywhere,
}

pub(super) fn domains(rules: &[Rule]) -> impl Iterator<Item = String> {
    rules.iter().filter_map(|rule| match rule {
        Rule::Scoped(Tool::WebFetch, pattern) => {
            Some(plain(pattern.strip_prefix("domain:").unwrap_or(pattern)))
        }
        _ => None,
    })
}

fn plain(host: &str) -> String {
    host.trim_matches([' ', '[', ']']).trim_end_matches('.').to_lowercase()
}

pub(super) fn reach(grant: &Grant, host: &str) -> Reach {
    let host = plain(host);
    let has_it = |rules| domains(rules).any(|pattern| wildcard_match(&pattern, &host));
    if has_it(grant.denied()) {
        Reach::None
    } else if domains(grant.allowed()).any(|pattern| pattern == host) {
        Reach::Anywhere
    } else if grant.has(Tool::WebFetch) || has_it(grant.allowed()) {
        Reach::Public
    } else {
        Reach::None
    }
}

pub(super) fn is_public(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        // NAT64 stands for the IPv4 address at its end.
        IpAddr::V6(six) if six.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(six.to_bits() as u32).into()
        }
        IpAddr::V6(six) if six.segments()[0] >> 13 != 1 => return false,
        other => other,
    };
    let mut special = SPECIAL.split(' ').filter_map(|range| range.parse::<IpNet>().ok());
    !special.any(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::Services;

    #[test]
    fn only_addresses_of_the_open_internet_are_public() {
        assert!(SPECIAL.split(' ').all(|range| range.parse::<IpNet>().is_ok()));
        let public = "1.1.1.1 100.63.255.255 100.128.0.0 172.32.0.1 223.255.255.255 2606:4700::1 \
            ::ffff:1.1.1.1 64:ff9b::101:101";
        let others = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.255.0.1 169.254.1.1 172.31.255.255 \
            192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::10.0.0.1 fd00::1 \
            fe80::1 ff02::1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1";
        for (addresses, expected) in [(public, true), (others, false)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn only_a_hosts_own_name_opens_a_private_address() {
        let denied = ["WebFetch(domain:*.bad.example)".to_owned()];
        for (allowed, host, expected) in [
            ("WebFetch", "docs.example", Reach::Public),
            ("WebFetch", "a.b.BAD.example.", Reach::None),
            ("WebFetch(domain:Docs.Example)", "docs.example.", Reach::Anywhere),
            ("WebFetch(domain:docs.example)", "www.docs.example", Reach::None),
            ("WebFetch(domain:docs.example)", "docs.example.other", Reach::None),
            ("WebFetch(domain:*.docs.example)", "www.docs.example", Reach::Public),
            ("WebFetch(domain:*.docs.example)", "mydocs.example", Reach::None),
            ("WebFetch(domain:*)", "localhost", Reach::Public),
            ("WebFetch(domain:::1)", "[::1]", Reach::Anywhere),
            ("Read", "docs.example", Reach::None),
        ] {
            let mut grant = Grant::new(Some(&[allowed.to_owned()]), &Services::default());
            grant.deny(&denied, &Services::default());
            assert_eq!(reach(&grant, host), expected, "{allowed} {host}");
        }
    }
}
