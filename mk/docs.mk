.PHONY: picture
picture: $(INSTALLED) ## Run the demo and save its output as docs/demo.svg
	$(BIN)/python -m finalizer_tools.demo.picture docs/demo.svg
