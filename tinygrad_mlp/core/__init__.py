"""The engine. Read `node`, `primitive`, `backward` and `tensor` first."""
