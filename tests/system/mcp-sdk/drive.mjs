// The official SDK's client drives every tool of cordon-mcp. usage: node drive.mjs BUNDLE
import assert from "node:assert/strict";

const { Client, StdioClientTransport } = (await import(process.argv[2])).default;
const client = new Client({ name: "cordon-tests", version: "1" });
const transport = new StdioClientTransport({ command: "cordon-mcp", args: ["--agent", "sdk"] });
const complaints = [];
client.onerror = (error) => complaints.push(error);
await client.connect(transport);
assert.equal(client.getServerVersion().name, "cordon");
await client.ping();

// From here on, the client checks each structured result against its tool's schema.
const unused = new Set((await client.listTools()).tools.map((tool) => tool.name));

async function call(name, args = {}, { fails = false, ...options } = {}) {
    const result = await client.callTool({ name, arguments: args }, undefined, { timeout: 200_000, ...options });
    const text = result.content.map((block) => block.text).join("\n");

    assert.equal(result.isError, fails, text);
    unused.delete(name);
    return { text, ...result.structuredContent };
}

assert.match((await call("status")).text, /memory limit: 1G/);
await call("write_file", { path: "src/greet.sh", content: "echo hello 世界\n" });
await call("snapshot", { name: "first" });
await call("edit_file", { path: "src/greet.sh", old_string: "hello", new_string: "bye" });
assert.equal((await call("exec", { command: ". ./greet.sh", cwd: "src" })).stdout, "bye 世界\n");
assert.match((await call("diff", { snapshot: "first" })).text, /^-echo hello 世界\n\+echo bye 世界$/m);
assert.match((await call("list_snapshots")).text, /^first /);
await call("rollback", { name: "first" });
await call("remove_snapshot", { name: "first" });
assert.equal((await call("read_file", { path: "src/greet.sh" })).text, "echo hello 世界\n");
assert.equal((await call("list_directory", { path: "src" })).text, "greet.sh\t18 bytes\n");
assert.equal((await call("exec", { command: "exit 3" }, { fails: true })).status, 3);

const command = 'echo ready; while read -r line; do echo "got $line"; done';
const { process: number } = await call("start_process", { command, until: "ready", wait_seconds: 100 });
const answer = await call("write_process", { process: number, input: "it\n", until: "got it\n", wait_seconds: 100 });
assert.equal(answer.stdout, "got it\n");
assert.equal((await call("read_process", { process: number, wait_seconds: 0 })).running, true);
assert.match((await call("list_processes")).text, new RegExp(`Process ${number} is running`));
assert.equal((await call("stop_process", { process: number })).status, 143);
assert.deepEqual([...unused], []);

// The command is cancelled when its progress shows that it runs, and then dies.
const abort = new AbortController();
const onprogress = ({ message }) => message === "working" && abort.abort();
await assert.rejects(call("exec", { command: "echo $$ >pid; echo working; sleep 1000" },
                          { signal: abort.signal, onprogress }), /abort/i);
await call("exec", { command: "read -r pid <pid; while kill -0 $pid; do sleep 0.1; done" });

await assert.rejects(client.callTool({ name: "no_such_tool" }), { code: -32602 });
// A notification of progress may have crossed the cancellation.
assert.deepEqual(complaints.filter((error) => !/progress notification/.test(error.message)), []);
await client.close();
console.log("drove every tool");
