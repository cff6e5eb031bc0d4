#include "cli/terminal.hpp"

int main(int argc, char** argv) { return shardwise::run_in_terminal({argv + 1, argv + argc}); }
