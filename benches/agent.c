/* The cheapest agent that speaks pi's format, so that a runner's own cost shows.
 * BENCH_DELTAS: how many delta lines of 488 bytes come first. BENCH_SLEEP: seconds of silence.
 * BENCH_ANSWER: the answer's length in bytes. BENCH_TURNS: how many calls come first, with 32 kB of
 * output each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char buffer[65536];

static long setting(const char *name, long fallback) {
    const char *text = getenv(name);
    return text ? atol(text) : fallback;
}

int main(void) {
    while (read(STDIN_FILENO, buffer, sizeof buffer) > 0) {}
    if (setting("BENCH_SLEEP", 0)) sleep(setting("BENCH_SLEEP", 0));
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);

    for (long left = setting("BENCH_TURNS", 0); left > 0; left--) {
        printf("{\"type\":\"message_end\",\"message\":{\"role\":\"assistant\",\"content\":[{\"type\":\"toolCall\",\"id\":\"t\",\"name\":\"read\",\"arguments\":{\"path\":\"%ld\"}}],\"usage\":{\"input\":100},\"stopReason\":\"toolUse\"}}\n", left);
        printf("{\"type\":\"tool_execution_end\",\"toolCallId\":\"t\",\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"%32000s\"}]}}\n", "end");
    }

    /* As in pi 1.x, the usage comes before the delta, so a reader must scan most of the line. */
    char line[489];
    const char *end = "\"},\"assistantMessageEvent\":{\"type\":\"text_delta\",\"contentIndex\":0,\"delta\":\" word\"}}\n";
    const char *start = "{\"type\":\"message_update\",\"usage\":{\"input\":100,\"output\":10,\"padding\":\"";
    memset(line, 'p', sizeof line);
    memcpy(line, start, strlen(start));
    strcpy(line + 488 - strlen(end), end);
    for (long left = setting("BENCH_DELTAS", 0); left > 0; left--) fwrite(line, 488, 1, stdout);

    fputs("{\"type\":\"message_end\",\"message\":{\"role\":\"assistant\",\"content\":[{\"type\":\"text\",\"text\":\"", stdout);
    for (long left = setting("BENCH_ANSWER", 20); left > 0; left--) putchar('a');
    puts("\"}],\"model\":\"bench\",\"usage\":{\"input\":100,\"output\":10,\"cost\":{\"total\":0.001}},\"stopReason\":\"stop\"}}");
    return 0;
}
