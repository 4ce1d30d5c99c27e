/* One stack of spare pipes for all loops. A pipe that is put with bytes in it is closed. */
#include "rpc/mem/pipe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "rpc/util/mutex.h"
#include "rpc/util/settings.h"

/* A pipe pins page cache rather than budget, so their number is the limit. */
enum {
	PIPES_PER_LOOP = 16
};

static struct mutex mutex = MUTEX_INIT(RANK_POOL);
static struct rpc_pipe *spare;
static atomic_uint pipes;

static void pipe_free(struct rpc_pipe *pipe)
{
	close(pipe->read_fd);
	close(pipe->write_fd);
	free(pipe);
}

static struct rpc_pipe *pipe_new(void)
{
	struct rpc_pipe *pipe = malloc(sizeof(*pipe));
	int fds[2];

	if (!pipe || pipe2(fds, O_CLOEXEC | O_NONBLOCK)) {
		free(pipe);
		return NULL;
	}
	*pipe = (struct rpc_pipe){ .read_fd = fds[0], .write_fd = fds[1] };
	if (fcntl(pipe->write_fd, F_SETPIPE_SZ, (int)RPC_PIPE_SIZE) < 0) {
		pipe_free(pipe);
		return NULL;
	}
	return pipe;
}

struct rpc_pipe *rpc_pipe_get(void)
{
	struct rpc_pipe *pipe;

	mutex_lock(&mutex);
	pipe = spare;
	if (pipe)
		spare = pipe->next;
	mutex_unlock(&mutex);
	if (pipe)
		return pipe;

	if (pipes++ < PIPES_PER_LOOP * rpc_settings.loops && (pipe = pipe_new()))
		return pipe;
	pipes--;
	return NULL;
}

void rpc_pipe_put(struct rpc_pipe *pipe)
{
	if (pipe->held > 0) {
		pipe_free(pipe);
		pipes--;
		return;
	}
	mutex_lock(&mutex);
	pipe->next = spare;
	spare = pipe;
	mutex_unlock(&mutex);
}
