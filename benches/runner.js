// What someone would write in Node to run agents: a pool, and JSON.parse on every line.
// usage: node runner.js JOBS TASK_FILE
const { spawn } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");

const tasks = readFileSync(process.argv[3], "utf8").trim().split("\n");

async function work() {
  for (let task; (task = tasks.pop()) !== undefined; ) {
    const agent = spawn("pi", [task], { stdio: ["ignore", "pipe", "pipe"] });
    agent.stderr.resume();
    createInterface({ input: agent.stdout }).on("line", (line) => {
      const event = JSON.parse(line);
      if (event.type === "message_end") console.log(event.message.content[0].text);
    });
    await new Promise((done) => agent.on("close", done));
  }
}

for (let slot = 0; slot < Number(process.argv[2]); slot++) work();
