//! The tests that need git run twice: for a user with git's defaults, and for one with few of them.

use super::World;

const AWKWARD_CONFIG: &str = "
[user]\nname = test\nemail = test@example.com\nuseConfigOnly = true
[init]\ndefaultBranch = trunk
[apply]\nwhitespace = error\nignoreWhitespace = change
[color]\nui = always\ndiff = always
[core]\nabbrev = 4\nquotePath = false\nsplitIndex = true\nuntrackedCache = true\ncheckStat = minimal\ntrustctime = false\npager = false
[diff]\nnoprefix = true\nmnemonicPrefix = true\ncontext = 0\nrenames = copies\nexternal = false\nsuppressBlankEmpty = true\nignoreSubmodules = all\nrelative = true
[index]\nversion = 4
[i18n]\nlogOutputEncoding = ISO-8859-1
[log]\nshowSignature = true
[merge]\nconflictStyle = diff3\ndefault = union\nrenormalize = true
[status]\nshowUntrackedFiles = no
[submodule]\nrecurse = true
[worktree]\nguessRemote = true
";

const AWKWARD_VARIABLES: &[(&str, &str)] = &[
    ("GIT_DIFF_OPTS", "--unified=0"),
    ("GIT_EXTERNAL_DIFF", "false"),
    ("GIT_ICASE_PATHSPECS", "1"),
    ("GIT_NAMESPACE", "elsewhere"),
    ("GIT_TRACE", "1"),
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "core.hooksPath"),
    ("GIT_CONFIG_VALUE_0", "~/hooks"),
];

#[derive(Clone, Copy)]
pub(crate) enum User {
    Plain,
    Awkward,
}

impl User {
    /// A world whose only backend is a stand-in for pi.
    pub(crate) fn world(self, script: &str) -> World {
        let mut world = World::with_pi(script);
        if matches!(self, Self::Awkward) {
            world.file("../home/.gitconfig", AWKWARD_CONFIG);
            // It refuses every ref of ours.
            world.file("../home/hooks/reference-transaction", "#!/bin/sh\n! grep -q refs/subagent");
            world.sh("chmod +x ~/hooks/*").ok();
            world.product_env = AWKWARD_VARIABLES;
        }
        world
    }

    /// A world whose agent runs its task as a shell command.
    pub(crate) fn shell_world(self) -> World {
        self.world("eval \"$task\" >&2 || exit 1; answer done")
    }
}

macro_rules! for_each_user {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn plain() {
                super::$test(super::User::Plain);
            }

            #[test]
            fn awkward() {
                super::$test(super::User::Awkward);
            }
        }
    )*};
}

pub(crate) use for_each_user;
