# Entry points. CMakePresets.json holds the build's settings.
.PHONY: all deps demo test test-sanitize lint format clean

all:
	@scripts/install-deps --check build
	@test -f build/build.ninja || cmake --preset release
	@cmake --build --preset release --target shardwise

deps:
	@scripts/install-deps build

demo: deps
	@$(MAKE) --no-print-directory all
	build/shardwise diagnose examples/slow-link

test:
	@scripts/install-deps build test
	@$(MAKE) --no-print-directory demo
	cmake --preset release -DSHARDWISE_TESTS=ON
	cmake --build --preset release
	ctest --preset release --parallel 2

test-sanitize:
	@scripts/install-deps build test
	cmake --preset sanitize
	cmake --build --preset sanitize
	ctest --preset sanitize --parallel 2

lint:
	@scripts/install-deps build test lint
	scripts/lint

format:
	scripts/lint --fix

clean:
	rm -rf build
