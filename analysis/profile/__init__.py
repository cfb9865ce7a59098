"""What audit costs a running host, and why: the arithmetic and the judgement behind `top`."""
