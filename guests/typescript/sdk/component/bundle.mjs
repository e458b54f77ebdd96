// The host provides these, and the bundler would warn that it cannot find them.
export default { external: [/^rayprism:/] };
