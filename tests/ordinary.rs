//! Files are read as their authors meant them, and the others are refused quickly.

use crate::support::World;

#[test]
fn a_pipe_is_read_only_where_the_user_names_it() {
    let world = World::new();
    let pipes = r#"subagent parallel -b echo -q -f <(echo '{"task": "[7]"}') --schema <(echo 'type: array') -a <(printf -- '---\nname: a\n---\nHi')"#;
    world.sh("bash -c \"$1\"").arg("sh").arg(pipes).ok().prints(&["[7]"]);

    world.file(".subagent/config.yaml", "schema: shape.yaml");
    world.sh("mkfifo .subagent/shape.yaml").ok();
    world.cmd("run -b echo go").refused(&["shape.yaml", "a pipe"]);
    world.sh("mv .subagent/shape.yaml .subagent/config.yaml").ok();
    world.cmd("run -b echo go").refused(&["config.yaml", "a pipe"]);
    world.sh("ln -sf /dev/null .subagent/config.yaml").ok();
    world.cmd("run -b echo go").ok();
}
