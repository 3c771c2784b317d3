from olo_jax.cli import main

main()
