"""The engine. Read it in this order: node, primitive, backward, tensor, gradients."""
