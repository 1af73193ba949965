# Runs each line of its input as a command. script.py and script.rb have the same ones.
use strict;
use warnings;
no warnings "recursion";
use Config;
use if $Config{useithreads}, "threads";
use POSIX ();
use Time::HiRes ();

syscall(157, 0x59616d61, -1, 0, 0, 0);    # prctl(PR_SET_PTRACER), to anyone
$| = 1;
our (@kept, @workers, $busy);

# On a thread, where this Perl has them.
sub aside { my ($code) = @_; return $Config{useithreads} ? threads->create({scalar => 1}, $code)->join : $code->() }

sub churn {
    my ($size) = @_;
    my %table = map { ($_ => "c" x ($size + $_)) } 0 .. 4;
    return scalar keys %table;
}

sub keep {
    my ($size) = @_;
    push @kept, "k" x $size;    # @large
}

sub leak {
    for my $i (1 .. 200) {
        churn(30000);
        keep(20000 + $i % 2);    # @caller
        push @kept, "s" x (5000 + $i % 2);    # @small
    }
    return;
}

sub drop { @kept = (); return }

sub thread {
    my $size = 300000;
    aside(sub {
        push @kept, "t" x $size;    # @thread
    });
    return;
}

# The nearest thing to a fiber: a block that runs on a stack of its own.
sub fiber {
    my $size = 300000;
    my @sorted = sort {
        my $order = $a <=> $b;
        push @kept, "f" x $size;    # @fiber
        $order
    } 2, 1;
    return;
}

sub evaluate {
    my $size = 300000;
    eval "#line 1 made-é@{[$_ % 2]}\n" . "\n" x $_ . 'push @kept, "e" x $size' or die $@ for 0 .. 19;
    return;
}

sub twins {
    my $size = 300000;
    my @files = ((map {"one-of-many-files-with-the-same-text-$_"} 10 .. 29), "a" .. "j");
    eval "#line 1 $_\n" . 'push @kept, "e" x $size' or die $@ for @files;
    return;
}

sub fork {
    my $child = CORE::fork();
    if (!$child) {
        leak();
        print "$$\n";
        readline STDIN;
        POSIX::_exit(0);
    }
    waitpid($child, 0);
    die if $?;
    return;
}

sub descend { my ($depth) = @_; return $depth ? descend($depth - 1) + 1 : churn(600) - 5 }

sub work {
    descend(3000) == 3000 && eval "churn(1000)" == 5 or POSIX::abort();
    aside(sub { descend(3000) }) == 3000 or POSIX::abort();
}

sub busy {
    $Config{useithreads} ? threads->create(sub { work() while 1 })->detach : ($busy = 1);
    return;
}

sub has_input { return scalar select(my $wanted = "\1", undef, undef, 0) }

sub check { churn(100) == 5 or die; return }

sub timed {
    my $began = Time::HiRes::clock_gettime(Time::HiRes::CLOCK_PROCESS_CPUTIME_ID());
    for my $i (1 .. 30000) {
        my $record = {id => $i, name => "user-$i", tags => [map {"$_"} 1 .. $i % 8], body => "x" x ($i % 2000)};
        my @words = split /,/, uc join ",", @{$record->{tags}};
        push @kept, [$record, \@words];
        @kept = () if @kept > 1000;
    }
    return Time::HiRes::clock_gettime(Time::HiRes::CLOCK_PROCESS_CPUTIME_ID()) - $began;
}

print "ready\n";
while (my $line = <STDIN>) {
    chomp $line;
    print main->can($line)->() // "ok", "\n";
    work() while $busy && !has_input();
}
