// Hands pi the messages of `subagent runs send`, each with the next tool result.
import { existsSync, readFileSync } from "node:fs";

export default (pi) => {
  const inbox = process.env.SUBAGENT_TASK_INBOX;
  let taken = 0;
  pi.on("turn_end", () => {
    const lines = existsSync(inbox) ? readFileSync(inbox, "utf8").split("\n").slice(0, -1) : [];
    while (taken < lines.length) {
      pi.sendUserMessage(JSON.parse(lines[taken++]), { deliverAs: "steer" });
    }
  });
};
