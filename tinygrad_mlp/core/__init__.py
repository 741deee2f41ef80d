"""The calculus. Read `node`, `primitive`, `backward` and `tensor`; then `gradients` and `mode`."""
