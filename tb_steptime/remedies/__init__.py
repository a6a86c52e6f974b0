"""What to change, in any framework: advice, and an edit where one is safe."""
