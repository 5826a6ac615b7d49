// What Go cannot do for signals.go: see the signals as the process inherited them, and fork without running a program.

// A witness is a child process, and the socket on which it is asked. Its pid is -1 if it could not be started.
typedef struct {
  int pid, socket;
} nb_witness;

// nb_was_ignored tells whether the process was started with a signal ignored.
int nb_was_ignored(int signal_number);

// nb_start_witness forks a witness that ps shows under a title. The witness ends when its parent does.
nb_witness nb_start_witness(const char *title);

// nb_ask_witness tells whether the witness holds a signal, and has it forget that signal.
int nb_ask_witness(nb_witness witness, int signal_number);

void nb_stop_witness(nb_witness witness);
