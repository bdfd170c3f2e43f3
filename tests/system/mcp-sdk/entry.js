// What drive.mjs uses of the official SDK. tools/test bundles it into one file, which Node loads far sooner.
export { Client } from "@modelcontextprotocol/sdk/client/index.js";
export { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
